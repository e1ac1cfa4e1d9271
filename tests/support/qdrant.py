"""A mock of a Qdrant server's HTTP API, with the client's local mode behind it.

It adds what local mode lacks, as Qdrant's documentation describes it: payload indexes, strict mode and a quota.
"""

from collections import defaultdict

from fastapi import FastAPI, Request
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse
from qdrant_client import QdrantClient, models


class Refused(Exception):
    pass


def filtered_keys(value):
    if isinstance(value, list):
        return {key for item in value for key in filtered_keys(item)}
    if not isinstance(value, dict):
        return set()
    return {value["key"]} if "key" in value else filtered_keys(list(value.values()))


class MockQdrant:
    def __init__(self):
        self.client = QdrantClient(":memory:")
        self.indexes = defaultdict(set)
        self.strict = True
        self.refuses = lambda point: False
        """Whether storing this point would pass the quota."""
        self.app = FastAPI()
        self.app.add_api_route("/{path:path}", self._answer, methods=["GET", "PUT", "POST", "DELETE"])

    def aliases(self):
        return {each.alias_name: each.collection_name for each in self.client.get_aliases().aliases}

    def alias(self, name, collection):
        create = models.CreateAlias(collection_name=collection, alias_name=name)
        self.client.update_collection_aliases([models.CreateAliasOperation(create_alias=create)])

    def texts(self, collection):
        return sorted(point.payload["text"] for point in self.client.scroll(collection, limit=1000)[0])

    async def _answer(self, path: str, request: Request):
        body = await request.json() if await request.body() else {}
        try:
            result = self._result(request.method, path.split("/"), body)
        except Refused as error:
            return JSONResponse({"status": {"error": f"Bad request: {error}"}, "time": 0}, 400)
        return JSONResponse({"status": "ok", "time": 0, "result": jsonable_encoder(result)})

    def _result(self, method, path, body):
        client = self.client
        if len(path) == 1:
            return client.get_aliases() if path == ["aliases"] else client.get_collections()
        name = self.aliases().get(path[1], path[1])
        where = body.get("filter") and models.Filter.model_validate(body["filter"])
        if self.strict and (missing := filtered_keys([body.get("filter"), body.get("prefetch")]) - self.indexes[name]):
            raise Refused(f'Index required but not found for "{min(missing)}" of one of the following types: [keyword]')
        match method, "/".join(path[2:]):
            case "GET", "exists":
                return {"exists": client.collection_exists(name)}
            case "GET", "":
                schema = {key: {"data_type": "keyword", "points": 0} for key in self.indexes[name]}
                return {**client.get_collection(name).model_dump(), "payload_schema": schema}
            case "PUT", "":
                wanted = models.CreateCollection.model_validate(body)
                return client.create_collection(name, wanted.vectors, wanted.sparse_vectors)
            case "DELETE", "":
                # A collection is deleted by its real name alone, and takes its aliases along.
                self.indexes.pop(path[1], None)
                return name == path[1] and client.delete_collection(name)
            case "PUT", "index":
                self.indexes[name].add(body["field_name"])
                return {"status": "completed"}
            case "PUT", "points":
                points = [models.PointStruct.model_validate(point) for point in body["points"]]
                if any(map(self.refuses, points)):
                    raise Refused("Max points count limit reached!")
                return client.upsert(name, points)
            case "POST", "points":
                return client.retrieve(name, body["ids"], with_vectors=body.get("with_vector", False))
            case "POST", "points/count":
                return client.count(name, where)
            case "PUT", "vectors/rag_words":
                return client.create_vector_name(name, path[-1], models.SparseVectorNameConfig.model_validate(body))
            case "PUT", "points/vectors":
                return client.update_vectors(name, models.UpdateVectors.model_validate(body).points)
            case "POST", "points/payload":
                return client.set_payload(name, body["payload"], where)
            case "POST", "points/delete":
                return client.delete(name, where)
            case "POST", "points/scroll":
                points, offset = client.scroll(name, where, body["limit"], offset=body.get("offset"))
                return {"points": points, "next_page_offset": offset}
            case "POST", "points/query":
                return client.query_batch_points(name, [models.QueryRequest.model_validate(body)])[0]
        raise NotImplementedError(f"{method} {path}")
