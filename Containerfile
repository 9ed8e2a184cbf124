# npm run package builds this, with the folder release/ as its context.
ARG BASE=node:24-slim
FROM ${BASE}
COPY --chmod=755 certgen.cjs /usr/local/bin/certgen
COPY LICENSES.txt /usr/share/doc/certgen/
RUN ln -s certgen /usr/local/bin/certgen-kustomize
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["certgen"]
