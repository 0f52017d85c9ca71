"""The bytes that a locator stands for."""


def read_bytes(locator: str) -> bytes:
    with open(locator, "rb") as file:
        return file.read()
