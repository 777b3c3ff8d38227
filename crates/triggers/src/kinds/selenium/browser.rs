//! Matches a browser with the capabilities of requests and slots.

use shoal_backend::{parameters, params::JsonObject};

const DOWNLOADS: &str = "se:downloadsEnabled";
/// Options for a browser or the Grid, which say nothing of where a session can run.
const OPTIONS: [&str; 4] = ["goog:", "moz:", "ms:", "se:"];

/// The names in each row match one another.
const PLATFORMS: [&str; 6] = [
    "any,",
    "linux,bsd,solaris",
    "android,dalvik",
    "mac,darwin,macos,mac os x,os x",
    "snow leopard,mountain lion,mavericks,yosemite,el capitan,sierra,high sierra,mojave,catalina,big sur,monterey,\
     ventura,sonoma,sequoia",
    "xp,winnt,windows_nt,win7,win8,win8.1,win10,win11",
];

parameters! {
    pub struct Browser {
        /// The browser, as requests name it.
        name: String = key("browserName").or(""),
        /// The browser as slots name it, if that differs.
        slot_name: Option<String> = key("sessionBrowserName"),
        /// Its version, which must start with a request's.
        version: String = key("browserVersion").or(""),
        /// Its platform.
        platform: String = key("platformName").or(""),
        /// Further capabilities that a request and a slot must have.
        capabilities: JsonObject = key("capabilities").or("{}"),
        /// Whether the nodes manage downloads.
        downloads: bool = key("enableManagedDownloads").or("true"),
    }
}

impl Browser {
    pub fn metric_name(&self) -> String {
        let parts = ["selenium-grid", &self.name, &self.version, &self.platform];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("-")
    }

    pub fn is_asked_by(&self, request: &JsonObject) -> bool {
        self.name.eq_ignore_ascii_case(text(request, "browserName")) && self.suits(request)
    }

    pub fn is_offered_by(&self, slot: &JsonObject) -> bool {
        let mut names = [&self.name].into_iter().chain(&self.slot_name);
        names.any(|name| name.eq_ignore_ascii_case(text(slot, "browserName"))) && self.suits(slot)
    }

    fn suits(&self, other: &JsonObject) -> bool {
        let has_downloads = |it: &JsonObject| it.get(DOWNLOADS) == Some(&true.into());
        let version = text(other, "browserVersion");
        let mut wanted = self
            .capabilities
            .iter()
            .filter(|(name, _)| !OPTIONS.iter().any(|it| name.starts_with(it)));
        (version.is_empty() == self.version.is_empty() && self.version.starts_with(version))
            && family(&self.platform) == family(text(other, "platformName"))
            && (self.downloads || has_downloads(&self.capabilities) || !has_downloads(other))
            && wanted.all(|(name, value)| other.get(name) == Some(value))
    }
}

fn text<'a>(capabilities: &'a JsonObject, name: &str) -> &'a str {
    capabilities
        .get(name)
        .and_then(|value| value.as_str())
        .unwrap_or_default()
}

/// All versions of Windows are one family, and all of macOS another. The bare names are in neither.
fn family(platform: &str) -> String {
    let platform = platform.to_lowercase();
    let name = match platform.rsplit_once(' ') {
        Some(("os x" | "macos", _)) => "sierra",
        _ if platform.starts_with("windows ") => "xp",
        _ => &platform,
    };
    let row = PLATFORMS
        .into_iter()
        .find(|row| row.split(',').any(|it| it == name));
    row.unwrap_or(name).into()
}
