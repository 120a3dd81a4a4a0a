"""The most that a caller may send. `docs/service.md` states these."""

BODY_BYTES = 2**20
TABLE_BYTES = 2**26  # of an update
IDS = 10_000  # in one request
ROWS = 10_000  # in one prediction
PEOPLE = 1_000  # in one call for recommendations
RECOMMENDED = 100  # items for each of them
LISTED = 1_000  # requests on one page of the log
REFERENCE = 200  # characters
ERASURES = 1_000  # that wait for the writer
OTHER_WORK = 32  # anything else that waits for it
TOGETHER = 128  # erasures in one change
SILENCE = 10.0  # seconds without a byte of a body that has begun
