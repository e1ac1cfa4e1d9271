"""The policy: pure functions over frozen models.

Nothing here touches the network, a database, the environment or the clock, and every import within the folder is
relative, so the folder can be lifted whole into another service.
"""
