"""The inspector's files."""

from importlib import resources

from fastapi import APIRouter, HTTPException, Response

routes = APIRouter(include_in_schema=False)

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types makes the browser refuse any string that would be parsed as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@routes.get("/")
def inspector() -> Response:
    return inspector_file("index.html")


@routes.get("/assets/{name}")
def inspector_file(name: str) -> Response:
    folder = resources.files("langgraph_context.web") / "assets"
    file = next((each for each in folder.iterdir() if each.name == name), None)
    if file is None:
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])
