# The image of examples/in-cluster. Build it with: podman build -t certgen .
FROM node:20-slim AS build
WORKDIR /src
COPY . .
RUN npm ci

FROM node:20-slim
WORKDIR /opt/certgen
COPY --from=build /src/package.json ./
COPY --from=build /src/bin bin
COPY --from=build /src/dist dist
COPY --from=build /src/profiles profiles
COPY --from=build /src/templates templates
RUN for name in certgen certgen-kustomize; do ln -s /opt/certgen/bin/$name.cjs /usr/local/bin/$name; done
USER 65532:65532
WORKDIR /
ENTRYPOINT ["certgen"]
