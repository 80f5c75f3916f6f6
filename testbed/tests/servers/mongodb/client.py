"""Runs the test's commands on MongoDB, since its own shell takes seconds to start.

The body of each POST has `uri`, `database` and `command`.
"""

import functools
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bson import json_util
from pymongo import MongoClient
from pymongo.errors import PyMongoError


@functools.cache
def client(uri: str) -> MongoClient:
    return MongoClient(uri, timeoutMS=4000, heartbeatFrequencyMS=1000)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json_util.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A command's name must come first, so its fields arrive as a list of pairs.
        command = dict(order["command"])
        try:
            status, answer = (
                200,
                client(order["uri"])[order["database"]].command(command),
            )
        except PyMongoError as error:
            status, answer = 500, str(error)
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json_util.dumps(answer).encode())


ThreadingHTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
