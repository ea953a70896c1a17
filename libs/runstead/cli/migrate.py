"""`runstead migrate`."""


def migrate() -> None:
    """Create or upgrade the three schemas and their roles.

    Connects as RUNSTEAD_ADMIN_DATABASE_URL. Each role's name and password are taken from
    RUNSTEAD_RUN_API_DATABASE_URL, RUNSTEAD_MANIFEST_DATABASE_URL and RUNSTEAD_AUDIT_DATABASE_URL.
    """
    from runstead._deploy.migrate import upgrade_all

    upgrade_all()
