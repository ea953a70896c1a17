from runstead.cli.main import main

main()
