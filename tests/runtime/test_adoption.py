from tests.support.disputes import chat


def test_of_an_unseen_history_only_the_latest_exchanges_that_fit_are_read(client, mocker):
    read = mocker.spy(client.engine.host.reader, "score")
    for oldest, adopted in (("Tell me about otters.", True), ("Tell me about otters. " * 200, False)):
        read.reset_mock()
        chat(client, oldest, "They swim.", "And seals?", "They swim too.", "Thanks.")
        opened = [call.args[0][0].strip() for call in read.call_args_list]
        assert ("Tell me about otters." in opened, "And seals?" in opened) == (adopted, True)
