# A filter before Docker's socket, in place of Tecnativa's docker-socket-proxy and
# its HAProxy. Whatever no route allows gets 403.
#
# Three lists take the place of its switch for each part of the API:
#   READ='_ping|version|containers|images'   parts that may be read
#   WRITE='build|images'                     parts that may be changed too
#   ACTIONS='start|stop|restart|kill'        what may be done to a container
#
# It asks nobody who they are, and to write to most parts is to be root on the
# host. In a container, set LISTEN=0.0.0.0:2375 and keep that port on a private network.
version: 1
access_log: stdout
listeners:
  - address: ${LISTEN:-127.0.0.1:2375}
    routes:
      - name: read
        methods: [GET]
        path_regex: '^(/v[0-9.]+)?/(${READ:-_ping|version|events})(/|$)'
        upstream: docker
      - name: write
        path_regex: '^(/v[0-9.]+)?/(${WRITE:-nothing})(/|$)'
        upstream: docker
      - name: action
        methods: [POST]
        path_regex: '^(/v[0-9.]+)?/containers/[\w.-]+/(${ACTIONS:-nothing})$'
        upstream: docker
      - name: denied
        respond: {status: 403, body: "This part of Docker's API is not allowed.\n"}
upstreams:
  docker:
    url: http://docker
    addresses: ["unix:${SOCKET_PATH:-/var/run/docker.sock}"]
    timeout: 10m # This is for a reply's head. Events and logs flow for as long as they last.
