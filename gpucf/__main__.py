import sys

from gpucf import _full_package_needed, _is_client_only

if _is_client_only():
    sys.exit(f"gpucf: {_full_package_needed('the command line')}")

from gpucf.cli import main

main()
