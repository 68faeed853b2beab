# enable-template
# The bundled server's config. Temporal fills in the expressions, from the environment that the chart sets.
log: { stdout: true, level: info }
persistence:
  # The database records this, and the cluster's name and failover numbers below, so they can never change.
  numHistoryShards: 4
  defaultStore: default
  visibilityStore: visibility
  # Each of the five roles has its own pools, so the server opens at most 120 connections.
  datastores:
    default:
      sql: &database
        pluginName: postgres12
        databaseName: {{ env "DBNAME" | quote }}
        connectAddr: {{ printf "%s:%s" (env "POSTGRES_SEEDS") (env "DB_PORT") | quote }}
        connectProtocol: tcp
        user: {{ env "POSTGRES_USER" | quote }}
        password: {{ env "POSTGRES_PWD" | quote }}
        maxConns: 16
        maxIdleConns: 16
        maxConnLifetime: 1h
        tls:
          enabled: {{ eq (env "SQL_TLS_ENABLED") "true" }}
          caFile: {{ env "SQL_CA" | quote }}
          enableHostVerification: {{ eq (env "SQL_HOST_VERIFICATION") "true" }}
    visibility:
      sql:
        <<: *database
        databaseName: {{ env "VISIBILITY_DBNAME" | quote }}
        maxConns: 8
        maxIdleConns: 8
global:
  # All roles are in one pod. With the pod's own address, a successor would look for its predecessor for 40 s.
  membership: { maxJoinDuration: 30s, broadcastAddress: 127.0.0.1 }
  tls:
    refreshInterval: 10s
    internode:
      server:
        certFile: /etc/temporal/tls/tls.crt
        keyFile: /etc/temporal/tls/tls.key
        clientCaFiles: [/etc/temporal/tls/ca.crt]
        requireClientAuth: true
      # For the server's calls to itself, on loopback. It would read a CA for them only once, and so miss a new one.
      client: { forceTLS: true, disableHostVerification: true }
services:
  # The only role that other pods can reach. Both of its ports demand the certificate.
  internal-frontend: { rpc: { grpcPort: 7236, membershipPort: 6936, bindOnIP: 0.0.0.0 } }
  # Plain, for people: only a port-forward reaches it, and RBAC governs that.
  frontend: { rpc: { grpcPort: 7233, membershipPort: 6933, bindOnIP: 127.0.0.1 } }
  history: { rpc: { grpcPort: 7234, membershipPort: 6934, bindOnIP: 127.0.0.1 } }
  matching: { rpc: { grpcPort: 7235, membershipPort: 6935, bindOnIP: 127.0.0.1 } }
  worker: { rpc: { grpcPort: 7239, membershipPort: 6939, bindOnIP: 127.0.0.1 } }
clusterMetadata:
  enableGlobalNamespace: false
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: { enabled: true, initialFailoverVersion: 1, rpcName: frontend, rpcAddress: 127.0.0.1:7233 }
dcRedirectionPolicy: { policy: noop }
dynamicConfigClient: { filepath: /etc/temporal/bundled/config.yaml, pollInterval: 60s }
