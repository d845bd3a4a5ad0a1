"""Start the command line."""


def main() -> None:
    try:
        # Here, so that Ctrl-C during the imports gives no traceback.
        from measurand import cli

        cli.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
