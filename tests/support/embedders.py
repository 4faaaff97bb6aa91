"""Stand-ins for hosted embedders, which can be down, slow or of any width."""

import re
import threading
import zlib

import numpy as np
from langchain_core.embeddings import Embeddings


class WordEmbeddings(Embeddings):
    """Gives each word a fixed direction, so that texts are close as far as they share words."""

    def __init__(self, width=96, *, seed=0, model=None):
        self.width, self.seed, self.model = width, seed, model
        self.down = False
        self.refuses = None
        #: Calls wait while this is clear.
        self.free = threading.Event()
        self.free.set()
        self.batches = []

    def embed_documents(self, texts):
        self.batches.append(texts)
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        self.free.wait(60)
        if self.down or (self.refuses and self.refuses in text):
            raise ConnectionError(f"cannot embed {text}")
        vector = np.zeros(self.width)
        for word in re.findall(r"\w{4,}|\d+", text.lower()) or [text]:
            rng = np.random.default_rng([self.seed, zlib.crc32(word.encode())])
            vector += rng.normal(size=self.width)
        return vector.tolist()
