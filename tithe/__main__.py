from tithe.cli.app import main

main()
