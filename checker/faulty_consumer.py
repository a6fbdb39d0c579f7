"""A consumer with a planted bug: it commits each batch before it delivers it. Takes a pipeline file."""

import http.client
import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

from confluent_kafka import Consumer


def main(path: str) -> None:
    file = json.loads(Path(path).read_text())
    url = urlsplit(file["sink"]["http"]["url"])
    service = http.client.HTTPConnection(url.netloc)
    group = {"group.id": file["name"], "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": file["kafka"]["brokers"], **file["kafka"]["properties"], **group})
    consumer.subscribe(file["source"]["topics"])
    while True:
        if batch := [message for message in consumer.consume(500, 0.5) if not message.error()]:
            consumer.commit(asynchronous=False)
            for message in batch:
                service.request("POST", url.path, message.value())
                service.getresponse().read()


if __name__ == "__main__":
    main(sys.argv[1])
