//! Fetches Kafka's jars from Maven Central into the cache, and runs their programs.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    Sandbox,
    tools::{self, Tool},
};

const VERSION: &str = "4.1.1";
const PACKAGES: &[&str] = &["openjdk=21.0.10", "maven=3.9.16"];
const JAVA: Tool = Tool::new("java", PACKAGES);
const MAVEN: Tool = Tool::new("mvn", PACKAGES);
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub struct Installation {
    java: PathBuf,
    jars: PathBuf,
}

impl Installation {
    pub async fn get() -> Result<Self> {
        let java = JAVA.path().await?;
        let tools = tools::cache_dir()?.join("tools");
        let jars = tools.join(format!("kafka-{VERSION}"));
        if !jars.exists() {
            fetch(&java, &tools, &jars)
                .await
                .with_context(|| format!("cannot install Kafka into {}", jars.display()))?;
        }
        Ok(Self { java, jars })
    }

    /// Runs a class in a JVM that is small and quick to start. It must be Java 17 or later.
    pub fn command(&self, class: &str) -> Command {
        let mut command = Command::new(&self.java);
        command
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"])
            .args(["-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"])
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            .arg("-cp")
            .arg(self.jars.join("*"))
            .arg(class);
        command
    }
}

async fn fetch(java: &Path, tools: &Path, jars: &Path) -> Result<()> {
    // Unlike `eprintln!`, this is not captured by the test harness.
    writeln!(
        io::stderr(),
        "Installing Kafka {VERSION} into {}",
        jars.display()
    )?;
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
        .arg(sandbox.write("pom.xml", project())?)
        .arg(COPY_JARS)
        .arg(format!("-DoutputDirectory={}", staged.display()));
    let maven = sandbox.spawn("maven", &mut command)?;
    let status = maven.exited(INSTALL_TIMEOUT).await?;
    ensure!(
        status.success(),
        "Maven ended with {status}:\n{}",
        maven.log_tail()
    );

    match fs::rename(staged, jars) {
        Err(_) if jars.exists() => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn project() -> String {
    format!(
        "<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.shoal</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"
    )
}
