"""A stand-in for S3's directory buckets, in front of an ordinary S3 server."""

import random
from xml.etree import ElementTree

lazy from werkzeug import Request, Response
lazy from werkzeug.test import Client

SPACE = "{http://s3.amazonaws.com/doc/2006-03-01/}"
PAGE_NAMES = 20


class UnorderedListing:
    """Lists in no order and in short pages. It refuses `StartAfter`, and a prefix that is no folder."""

    def __init__(self, app):
        self.app = app
        self.refuses = True  # If not, it ignores `StartAfter`.
        self.shuffles = True

    def __call__(self, environ, start_response):
        request = Request(environ, shallow=True)
        answer = self.listing(request) if "list-type" in request.args else self.app
        return answer(environ, start_response)

    def listing(self, request):
        query = request.args.to_dict()
        is_folder = query.get("prefix", "")[-1:] in ("", "/")
        if not is_folder or (query.pop("start-after", None) is not None and self.refuses):
            return Response("<Error><Code>InvalidRequest</Code><Message>Not here</Message></Error>", 400)
        start = int(query.pop("continuation-token", 0))
        stop = start + min(int(query.get("max-keys", PAGE_NAMES)), PAGE_NAMES)
        whole = Client(self.app).get(request.base_url, query_string=query | {"max-keys": 10**6})
        if whole.status_code != 200:
            return whole

        root = ElementTree.fromstring(whole.data)
        names = root.findall(f"{SPACE}Contents") + root.findall(f"{SPACE}CommonPrefixes")
        if self.shuffles:
            random.Random(0).shuffle(names)
        root[:] = root.findall(f"{SPACE}EncodingType") + names[start:stop]
        ElementTree.SubElement(root, f"{SPACE}IsTruncated").text = str(stop < len(names)).lower()
        if stop < len(names):
            ElementTree.SubElement(root, f"{SPACE}NextContinuationToken").text = str(stop)
        return Response(ElementTree.tostring(root), content_type="application/xml")
