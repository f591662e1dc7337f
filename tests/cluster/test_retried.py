import pytest

GAVE_UP = RuntimeError('DataTransferError("All DataNodes failed: [DatanodeInfoProto { … }]")')


def reading(*outcomes):
    left = iter(outcomes)

    def read():
        if isinstance(outcome := next(left), Exception):
            raise outcome
        return outcome

    return read


def test_a_read_that_the_client_gave_up_is_tried_twice_more_and_no_other():
    from llmdyno.lake.hdfs import retried

    assert retried(reading(GAVE_UP, GAVE_UP, b"x")) == b"x"
    with pytest.raises(RuntimeError, match="All DataNodes"):
        retried(reading(GAVE_UP, GAVE_UP, GAVE_UP, b"x"))
    with pytest.raises(FileNotFoundError):
        retried(reading(FileNotFoundError(), b"x"))


def test_a_copy_from_hdfs_outlasts_a_read_that_the_client_gave_up(cluster, monkeypatch):
    from hdfs_native import FileReader

    from llmdyno.lake import places
    from llmdyno.lake.hdfs import Lake

    (lake := Lake(cluster)).write("prompts.txt", b"0123456789")
    real, hiccup = FileReader.read_range, reading(None, GAVE_UP, None, None)
    monkeypatch.setattr(FileReader, "read_range", lambda *asked: hiccup() or real(*asked))
    monkeypatch.setattr(places, "_BLOCK_BYTES", 4)
    with places.local(lake.url("prompts.txt")) as copy:
        assert copy.read_bytes() == b"0123456789"
