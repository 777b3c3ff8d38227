"""Receives OTLP metrics over gRPC and HTTP, and decodes them with OpenTelemetry's own classes.

Each request becomes a line of JSON in a file. Both ports refuse one that lacks the key.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest as Request,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse as Response,
)

SERVICE = "opentelemetry.proto.collector.metrics.v1.MetricsService"
SETTINGS = json.loads(Path(sys.argv[1]).read_text())
WRITING = threading.Lock()


def record(request: Request) -> Response:
    with WRITING, Path(SETTINGS["output"]).open("a") as output:
        output.write(json.dumps(MessageToDict(request)) + "\n")
    return Response()


def export(request: Request, context: grpc.ServicerContext) -> Response:
    if ("api-key", SETTINGS["apiKey"]) not in list(context.invocation_metadata()):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong key")
    return record(request)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path != "/v1/metrics":
            self.send_error(HTTPStatus.NOT_FOUND)
        elif self.headers["content-type"] != "application/x-protobuf":
            self.send_error(HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
        elif self.headers["api-key"] != SETTINGS["apiKey"]:
            self.send_error(HTTPStatus.UNAUTHORIZED)
        else:
            reply = record(Request.FromString(body)).SerializeToString()
            self.send_response(HTTPStatus.OK)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)


def main() -> None:
    method: grpc.RpcMethodHandler[Request, Response] = (
        grpc.unary_unary_rpc_method_handler(
            export, Request.FromString, Response.SerializeToString
        )
    )
    handler = grpc.method_handlers_generic_handler(SERVICE, {"Export": method})
    server = grpc.server(ThreadPoolExecutor(2), [handler])
    server.add_insecure_port(SETTINGS["grpc"])
    mutual_tls = grpc.ssl_server_credentials(
        [(SETTINGS["key"].encode(), SETTINGS["certificate"].encode())],
        SETTINGS["authority"].encode(),
        require_client_auth=True,
    )
    server.add_secure_port(SETTINGS["grpcTls"], mutual_tls)
    server.start()
    ThreadingHTTPServer(("127.0.0.1", SETTINGS["httpPort"]), Handler).serve_forever()


if __name__ == "__main__":
    main()
