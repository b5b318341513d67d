import subprocess
import sys


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_spec(
    api, client, films, tmp_path
):
    config = f'[parameters]\n"path.namespace" = "{client.namespace}"\n'
    (tmp_path / "schemathesis.toml").write_text(config)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"]
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", "5", "--seed", "1"]
    command += ["--exclude-operation-id", "post-drop-namespace"]  # the others need the data
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    client.unschedule()
    assert run.returncode == 0, run.stdout + run.stderr
    assert " passed" in run.stdout
