from gpucf.cli import main

main()
