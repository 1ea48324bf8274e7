import checkout  # noqa: F401
