from briskmap.cli.main import main

main(prog_name="briskmap")
