//! Fetches Java programs from Maven Central into the cache, and runs them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    Sandbox,
    tools::{self, Tool},
};

/// Java 17 is the one that Kafka and Cassandra both run on.
const PACKAGES: &[&str] = &["openjdk=17.0.18", "maven=3.9.16"];
const JAVA: Tool = Tool::pinned("java", PACKAGES);
const MAVEN: Tool = Tool::new("mvn", PACKAGES);
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub struct Installation {
    java: PathBuf,
    folder: PathBuf,
}

impl Installation {
    /// `name` holds the version. An artifact is `group:name:version`, with `:type:classifier` for
    /// an archive, which is fetched without its dependencies. A `:pom` sets the others' versions.
    pub async fn get(name: &str, artifacts: &[&str]) -> Result<Self> {
        let java = JAVA.path().await?;
        let tools = tools::cache_dir()?.join("tools");
        let folder = tools.join(name);
        if !folder.exists() {
            tools::say(&format!("Installing {name} into {}", folder.display()));
            fetch(&java, artifacts, &tools, &folder)
                .await
                .with_context(|| format!("cannot install {name} into {}", folder.display()))?;
        }
        Ok(Self { java, folder })
    }

    /// What `JAVA_HOME` must be, for a program that starts from a script.
    pub fn home(&self) -> PathBuf {
        self.java
            .ancestors()
            .nth(2)
            .unwrap_or(&self.java)
            .join("lib/jvm")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A JVM that is small and quick to start. Later options override these.
    pub fn jvm(&self) -> Command {
        let mut command = Command::new(&self.java);
        command
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
            .args(["-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"])
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            .arg("-cp")
            .arg(self.folder.join("*"));
        command
    }

    pub fn command(&self, class: &str) -> Command {
        let mut command = self.jvm();
        command.arg(class);
        command
    }
}

async fn fetch(java: &Path, artifacts: &[&str], tools: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(tools)?;
    // Renamed into place when complete, so that installs may overlap or be interrupted.
    let staging = tempfile::tempdir_in(tools)?;
    let staged = staging.path().join("jars");

    let sandbox = Sandbox::temporary()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::split_paths(&path).chain(java.parent().map(Path::to_owned));
    let mut command = MAVEN.command().await?;
    command
        .env("PATH", env::join_paths(path)?)
        .args(["--batch-mode", "--quiet", "--file"])
        .arg(sandbox.write("pom.xml", project(artifacts))?)
        .arg(COPY_JARS)
        .arg(format!("-DoutputDirectory={}", staged.display()));
    let maven = sandbox.spawn("maven", &mut command)?;
    let status = maven.exited(INSTALL_TIMEOUT).await?;
    ensure!(
        status.success(),
        "Maven ended with {status}:\n{}",
        maven.log_tail()
    );

    match fs::rename(staged, folder) {
        Err(_) if folder.exists() => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn project(artifacts: &[&str]) -> String {
    const ALONE: &str = "<exclusions><exclusion>\
        <groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>";
    let (mut managed, mut wanted) = (String::new(), String::new());
    for artifact in artifacts {
        let (list, more) = match artifact.split(':').nth(3) {
            None => (&mut wanted, ""),
            Some("pom") => (&mut managed, "<scope>import</scope>"),
            Some(_) => (&mut wanted, ALONE),
        };
        let tags = ["groupId", "artifactId", "version", "type", "classifier"];
        let parts = tags.iter().zip(artifact.split(':'));
        let parts: String = parts
            .map(|(tag, text)| format!("<{tag}>{text}</{tag}>"))
            .collect();
        list.push_str(&format!("<dependency>{parts}{more}</dependency>"));
    }
    format!(
        "<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.shoal</groupId><artifactId>server</artifactId><version>0</version>
  <dependencyManagement><dependencies>{managed}</dependencies></dependencyManagement>
  <dependencies>{wanted}</dependencies>
</project>"
    )
}
