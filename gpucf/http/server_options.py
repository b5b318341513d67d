"""How the HTTP server is set up."""

import re
from ipaddress import ip_address
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from gpucf.validation import Checked


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _fit_for_header(token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()  # a secret read from a file often ends in a newline
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("a token must be printable ASCII without spaces")
    return SecretStr(text)


Token = Annotated[SecretStr, AfterValidator(_fit_for_header)]


class ServerOptions(Checked):
    host: str = Field(
        default="127.0.0.1", description="Its address. Any but loopback needs a token"
    )
    port: int = Field(default=8000, ge=0, le=65_535, description="0 picks a free one")
    token: Token | None = Field(
        default=None,
        description="Lets callers read and write. Prefer the variable: `ps` shows arguments",
    )
    read_token: Token | None = Field(default=None, description="Lets callers only read")
    max_body_mib: int = Field(default=16, ge=1, description="The largest body taken")
    timeout_s: float = Field(default=30.0, gt=0, description="How long a query waits for a worker")
    read_timeout_s: float = Field(
        default=30.0, gt=0, description="How long a caller may stall, in sending or in reading"
    )

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.token is None and self.read_token is None:
            if not is_loopback(self.host):
                raise ValueError(
                    f"{self.host!r} is not a loopback address, so it needs a token; "
                    "set GPUCF_TOKEN or GPUCF_READ_TOKEN"
                )
        elif self.token == self.read_token:
            raise ValueError("the read-only token must differ from the read-write token")
        return self
