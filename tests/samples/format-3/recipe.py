from tests.neural.chats import LORA as chat
from tests.neural.chats import TRAIN

chats = [one | {"author": f"person-{ord(one['author']) - ord('a'):04}"} for one in TRAIN]
