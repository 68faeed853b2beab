# Debian, because Temporal's native core needs glibc. It ships prebuilt for both architectures, so nothing is compiled
# and the build stage can run on the builder's own.
FROM --platform=$BUILDPLATFORM node:24.16.0-bookworm-slim AS build
ARG TARGETARCH
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && scripts/image-tree.sh /app "$TARGETARCH"

FROM node:24.16.0-bookworm-slim
# Temporal's native core reads the system's trust store, which the slim image lacks.
RUN node -e "fs.mkdirSync('/etc/ssl/certs', { recursive: true }); fs.writeFileSync('/etc/ssl/certs/ca-certificates.crt', tls.rootCertificates.join('\n'))"
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app ./
RUN ln -s /app/dist/client.js /usr/local/bin/gantry
USER 1000:1000
CMD ["node", "dist/worker.js"]
