from sterling.cli.main import main

main()
