"""A tiny model that routes support tickets, and generated tickets to try it on.

python examples/ticket_model.py
writes reference.parquet, the model's answers on its training set, and requests.parquet, in which
tickets about refunds become common half-way through.
"""

import random
import zlib
from functools import cache

import numpy as np

TOPICS = {
    "login": "password reset locked account sign code email expired",
    "delivery": "parcel late courier tracking address arrived depot missing",
    "billing": "invoice charge card receipt plan price tax payment",
    "refund": "refund return broken money back faulty cancel damaged",
}
FILLER = "please help my the is not was with today again order thanks hello still"
USUAL, SURGE = (40, 35, 20, 5), (30, 25, 15, 30)


def ticket(shares):
    (topic,) = random.choices(list(TOPICS), shares)
    words = random.choices(TOPICS[topic].split(), k=4)
    return " ".join(words + random.choices(FILLER.split(), k=random.randint(2, 12)))


@cache
def word_vector(word):
    weight = 0.25 if word in FILLER.split() else 1
    return weight * np.random.default_rng(zlib.crc32(word.encode())).normal(size=64)


def embed(text):
    vector = sum(map(word_vector, text.split() or [""]))
    return vector / np.linalg.norm(vector)


CENTRES = np.array([embed(words) for words in TOPICS.values()])


def predict(text):
    embedding = embed(text)
    predicted = list(TOPICS)[np.argmax(CENTRES @ embedding)]
    return {"embedding": embedding, "predicted": predicted, "words": len(text.split())}


if __name__ == "__main__":
    import pyarrow as pa
    import pyarrow.parquet as pq

    random.seed(0)
    files = {"reference": [USUAL] * 3_000, "requests": [USUAL] * 3_000 + [SURGE] * 3_000}
    for name, mixes in files.items():
        texts = enumerate(map(ticket, mixes), 1)
        rows = [{"id": number, "text": text, **predict(text)} for number, text in texts]
        pq.write_table(pa.Table.from_pylist(rows), f"{name}.parquet")
        print(f"Wrote {len(rows):,} generated tickets to {name}.parquet")
