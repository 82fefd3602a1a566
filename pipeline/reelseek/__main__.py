from reelseek.cli.main import run

run()
