"""`/source-attributes`. It holds no patient data, so it needs no sign-in, in any mode."""

from flask import Flask, Response, current_app, render_template

from cds_service.governance.attributes import source_attributes
from cds_service.pages.layout import page_blueprint
from cds_service.runtime.replies import json_reply
from cds_service.service import Service

blueprint = page_blueprint(
    "governance",
    __name__,
    template_folder="templates",
    static_folder="static",
    static_url_path="/source-attributes/static",
)


def register(app: Flask, service: Service) -> None:
    """The files are read now, so that the page describes what was loaded, whatever replaces it."""
    app.extensions["source_attributes"] = source_attributes(service)
    app.register_blueprint(blueprint)


@blueprint.get("/source-attributes", endpoint="source_attributes")
def as_page() -> str:
    models = current_app.extensions["source_attributes"]
    return render_template("governance/source_attributes.html", models=models)


@blueprint.get("/source-attributes.json")
def as_json() -> Response:
    return json_reply({"models": current_app.extensions["source_attributes"]})
