from measurand.cli import main

main()
