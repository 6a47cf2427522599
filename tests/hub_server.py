"""As much of the Hugging Face Hub's protocol as downloading and uploading use, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Repo:
    def __init__(self, private):
        self.private, self.commits, self.refs = private, {}, {}
        self.commit({})

    def commit(self, files, ref="main"):
        sha = digest(str(len(self.commits)).encode())
        self.commits[sha], self.refs[ref] = files, sha
        return sha

    @property
    def files(self):
        return self.commits[self.refs["main"]]


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos, self.large_files, self.requests = {}, {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": "hf_test",
            "HF_HUB_DISABLE_XET": "1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def handle_request(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(asked.get("private") or asked.get("visibility") == "private"))
            return self.reply({"url": f"{hub.url}/{name}"}, status)
        if path.startswith("/large/"):
            hub.large_files[path.removeprefix("/large/")] = body
            return self.reply({})
        if path.endswith("/info/lfs/objects/batch"):
            upload = [
                one | {"actions": {"upload": {"href": f"{hub.url}/large/{one['oid']}"}}}
                for one in json.loads(body)["objects"]
            ]
            return self.reply({"transfer": "basic", "objects": upload})
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)(?:/(.+))?)?", path)
        if not match or match[1] not in hub.repos:
            return self.reply({"error": "not found"}, 404, X_Error_Code="RepoNotFound")
        return self.handle_repo(body, *match.groups())

    def handle_repo(self, body, name, verb, revision, file):
        repo = self.server.repos[name]
        sha = repo.refs.get(revision or "main", revision)
        if sha not in repo.commits:
            return self.reply({"error": "not found"}, 404, X_Error_Code="RevisionNotFound")
        files = repo.commits[sha]
        if verb == "resolve":
            return self.reply(files[file], X_Repo_Commit=sha, ETag=f'"{digest(files[file])}"')
        if verb == "tree":
            return self.reply([{"type": "file", "path": k, "size": len(v), "oid": digest(v)} for k, v in files.items()])
        if verb == "preupload":
            paths = [one["path"] for one in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
            return self.reply({"files": [{"path": p, "uploadMode": modes[p], "shouldIgnore": False} for p in paths]})
        if verb == "commit":
            added = {
                one["path"]: self.server.large_files[one["oid"]] if "oid" in one else base64.b64decode(one["content"])
                for one in [json.loads(line)["value"] for line in body.splitlines()][1:]
            }
            sha = repo.commit(files | added)
            return self.reply({"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"})
        siblings = [{"rfilename": file} for file in files]
        return self.reply({"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    do_GET = do_HEAD = do_POST = do_PUT = handle_request
