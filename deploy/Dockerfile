# UNTESTED: no container engine was at hand, so this has never been built.
#
#     docker build -f deploy/Dockerfile -t backstay .
#
# For servers that Backstay starts by command, build on this image and install them.

FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE requirements/constraints.txt /source/
COPY src /source/src
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[postgres]" \
    && rm -r /source \
    && useradd --uid 10001 --create-home --home-dir /var/lib/backstay backstay

USER 10001
ENV BACKSTAY_CONFIG=/etc/backstay/backstay.yaml BACKSTAY_STORE=/var/lib/backstay/store.db
EXPOSE 8750
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/readyz')"]
ENTRYPOINT ["backstay"]
CMD ["serve", "--host", "0.0.0.0"]
