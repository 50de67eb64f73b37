"""List, show, roll back and prune versions. Run with --help for the options."""

from xmf_spark.cli.main import run_script

if __name__ == "__main__":
    run_script(__file__)
