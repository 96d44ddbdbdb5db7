from dare.cli.main import main

main()
