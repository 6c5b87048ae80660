from gemmfuzz.store.record import each_record


def records_in(root):
    """Oldest first."""
    return sorted(each_record(root), key=lambda record: (record.started, record.name))
