package peer

import (
	"os"
	"path/filepath"
	"testing"
)

// These servers count a client's frames, or have one thread. Each speaks HTTP/2
// over TLS, with its default limits.

// TrafficServer starts Apache Traffic Server as a proxy for a cleartext backend.
func TrafficServer(t testing.TB, site Site, backend string) *Server {
	t.Helper()
	program := Need(t, "traffic_server")
	// It takes its settings only from files of fixed names, which a script has to write.
	return Start(t, site, `
cat >runroot.yaml <<END
{prefix: "{dir}", exec_prefix: /usr, bindir: /usr/bin, sbindir: /usr/sbin, includedir: /usr/include,
 libdir: /usr/lib/trafficserver, libexecdir: /usr/lib/trafficserver/modules, sysconfdir: "{dir}",
 datadir: "{dir}", localstatedir: "{dir}", runtimedir: "{dir}", logdir: "{dir}", cachedir: "{dir}"}
END
cat >records.config <<END
CONFIG proxy.config.admin.user_id STRING #-1
CONFIG proxy.config.crash_log_helper STRING NULL
CONFIG proxy.config.diags.output.error STRING E
CONFIG proxy.config.exec_thread.autoconfig INT 0
CONFIG proxy.config.exec_thread.limit INT 1
CONFIG proxy.config.http.cache.http INT 0
CONFIG proxy.config.http.server_ports STRING {port}:ssl:ip-in={host}
CONFIG proxy.config.log.logging_enabled INT 0
CONFIG proxy.config.ssl.server.cert.path STRING {dir}
END
echo 'ip_allow: [{apply: in, ip_addrs: 0/0, action: allow, methods: ALL}]' >ip_allow.yaml
echo 'map / http://`+backend+`/' >remap.config
cp {bundle} bundle.pem
echo 'dest_ip=* ssl_cert_name=bundle.pem' >ssl_multicert.config
touch storage.config plugin.config
exec `+program+` --run-root={dir}/runroot.yaml
`, "sh", "{config}")
}

// Tomcat starts Apache Tomcat with one page, which is the JSP at /index.jsp.
func Tomcat(t testing.TB, site Site, page string) *Server {
	t.Helper()
	const home = "/usr/share/tomcat10"
	if _, err := os.Stat(home); err != nil {
		Missing(t, "Tomcat is not installed: %v", err)
	}
	app := t.TempDir()
	for name, content := range map[string]string{
		"index.jsp": `<%@ page session="false" %>` + page,
		"web.xml": `<web-app>
	<servlet><servlet-name>jsp</servlet-name><servlet-class>org.apache.jasper.servlet.JspServlet</servlet-class></servlet>
	<servlet-mapping><servlet-name>jsp</servlet-name><url-pattern>*.jsp</url-pattern></servlet-mapping>
</web-app>`,
	} {
		if err := os.WriteFile(filepath.Join(app, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Start(t, site, `
<Server port="-1"><Service name="test">
	<Connector address="{host}" port="{port}" SSLEnabled="true" bindOnInit="false">
		<UpgradeProtocol className="org.apache.coyote.http2.Http2Protocol"/>
		<SSLHostConfig><Certificate certificateFile="{cert}" certificateKeyFile="{key}"/></SSLHostConfig>
	</Connector>
	<Engine name="test" defaultHost="localhost"><Host name="localhost" appBase="none" autoDeploy="false">
		<Context path="" docBase="`+app+`" defaultWebXml="`+app+`/web.xml"><JarScanner scanClassPath="false"/></Context>
	</Host></Engine>
</Service></Server>
`, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dcatalina.home="+home, "-Dcatalina.base={dir}",
		"-cp", home+"/lib/*:"+home+"/bin/tomcat-juli.jar:"+home+"/bin/bootstrap.jar:/usr/share/java/eclipse-jdt-core.jar",
		"org.apache.catalina.startup.Bootstrap", "-config", "{config}", "start")
}

// Node starts Node.js with a function of a request and a response as its handler.
func Node(t testing.TB, site Site, handler string) *Server {
	t.Helper()
	return Start(t, site, `
const read = require('fs').readFileSync
require('http2').createSecureServer({cert: read('{cert}'), key: read('{key}')}, `+handler+`).listen({port}, '{host}')
`, "node", "{config}")
}
