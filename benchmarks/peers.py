"""The proxies that Backstay is compared with. Neither signs in, judges or logs a call."""

import os
import shutil
import venv
from pathlib import Path

from benchmarks.report import Failed
from benchmarks.rig import PROGRAMS
from scripts import parts

PINS = Path(__file__).with_name("peers.txt")

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    keepalive_requests 1000000;
    upstream echo { server %s; keepalive 32; keepalive_requests 1000000; }
    server {
        listen 127.0.0.1:%d;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        location / { proxy_pass http://echo; }
    }
}
"""


def fastmcp(*args):
    """The command that starts the tuned FastMCP proxy, which is installed if need be."""

    def install(folder):
        venv.create(folder, symlinks=True)
        parts.pip("--python", parts.program(folder, "python"), "install", "--no-deps", "-r", PINS)

    try:
        folder = parts.install_once(parts.PARTS / "fastmcp", PINS.read_text(), install)
    except RuntimeError as error:
        raise Failed(str(error)) from None
    return [parts.program(folder, "python"), PROGRAMS / "fastmcp_proxy.py", *args]


def find_nginx():
    # Debian puts it where only root's PATH looks.
    return shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


def nginx(folder, upstream, port):
    config = folder / "nginx.conf"
    config.write_text(NGINX_CONFIG % (upstream.split("/")[2], port), encoding="utf-8")
    return [find_nginx(), "-p", folder, "-c", config, "-e", "stderr"]
