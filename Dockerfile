# Debian, because Temporal's native core needs glibc. It ships prebuilt for both architectures, so nothing is compiled
# and the build stage can run on the builder's own.
FROM --platform=$BUILDPLATFORM node:24.16.0-bookworm-slim AS build
ARG TARGETARCH
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && scripts/image-tree.sh /image/app "$TARGETARCH"
# Temporal's native core reads the system's trust store, which the slim image lacks.
RUN mkdir -p /image/etc/ssl/certs /image/usr/local/bin \
  && node -p "tls.rootCertificates.join('\n')" > /image/etc/ssl/certs/ca-certificates.crt \
  && ln -s /app/dist/client.js /image/usr/local/bin/gantry

# A RUN in this stage would need emulation to build for another architecture.
FROM node:24.16.0-bookworm-slim
ENV NODE_ENV=production
COPY --from=build /image/ /
WORKDIR /app
USER 1000:1000
CMD ["node", "dist/worker.js"]
