"""Prints the spans of OTLP trace exports as JSON, as OpenTelemetry's own classes read them."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue


def attributes(pairs: Iterable[KeyValue]) -> dict[str, object]:
    return {pair.key: getattr(pair.value, str(pair.value.WhichOneof("value"))) for pair in pairs}


def spans(export: bytes) -> Iterator[dict[str, object]]:
    request = ExportTraceServiceRequest.FromString(export)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise ValueError("the export has a field that OTLP does not")
    for of_resource in request.resource_spans:
        for span in (span for scope in of_resource.scope_spans for span in scope.spans):
            yield {
                "name": span.name,
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "start": span.start_time_unix_nano,
                "end": span.end_time_unix_nano,
                "status": span.status.code,
                "events": [attributes(event.attributes) for event in span.events],
                **attributes(of_resource.resource.attributes),
                **attributes(span.attributes),
            }


if __name__ == "__main__":
    print(json.dumps([span for name in sys.argv[1:] for span in spans(Path(name).read_bytes())]))
