from draino_py.cli.plugin.main import main

main()
