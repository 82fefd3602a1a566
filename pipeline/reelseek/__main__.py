try:
    from reelseek.cli.main import run
except KeyboardInterrupt:
    from reelseek.cli.main import run

    run(interrupted=True)
run()
