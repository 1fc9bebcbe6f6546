//! Whose code a source file is.

use globset::{GlobBuilder, GlobSet};

use crate::error::{Error, Result};

/// TensorFlow's own rule.
pub fn is_internal(path: &str) -> bool {
    (path.contains("tensorflow/python") || path.contains("tensorflow\\python"))
        && !path.contains("keras")
        && !path.contains("test.py")
}

/// Tells the user's files from libraries.
pub struct UserCode(GlobSet);

impl UserCode {
    /// A pattern matches a whole path, its last components, or a directory that holds it.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let invalid = |error: globset::Error| Error::InvalidOption(format!("--user-code: {error}"));
        let mut globs = GlobSet::builder();
        for pattern in patterns.iter().map(|pattern| pattern.replace('\\', "/")) {
            let pattern = pattern.trim_end_matches('/');
            for glob in [pattern, &format!("*/{pattern}"), &format!("{pattern}/*"), &format!("*/{pattern}/*")] {
                globs.add(GlobBuilder::new(glob).build().map_err(invalid)?);
            }
        }
        globs.build().map(Self).map_err(invalid)
    }

    pub fn contains(&self, path: &str) -> bool {
        let path = path.replace('\\', "/");
        !is_library(&path) || self.0.is_match(&path)
    }
}

fn is_library(path: &str) -> bool {
    let parts: Vec<&str> = path.split('/').collect();
    let name = parts.last().copied().unwrap_or_default();
    let is_standard = |pair: &[&str]| match *pair {
        ["lib" | "lib64", version] => version.strip_prefix("python").is_some_and(|number| number.contains('.')),
        // Windows keeps it in `Lib`, straight under the installation.
        [_, "Lib"] => path.contains(':'),
        [install, "lib"] => {
            path.contains(':') && ["python", "conda"].iter().any(|word| install.to_lowercase().contains(word))
        }
        _ => false,
    };
    let is_conda_env = |parts: &[&str]| path.contains(':') && matches!(parts, ["envs", _, "lib"]);
    // Up to TensorFlow 2.4, AutoGraph's output has a name from Python's `tempfile`.
    let random = name.strip_prefix("tmp").and_then(|rest| rest.strip_suffix(".py"));
    let is_random = |random: &str| random.len() == 8 && random.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    parts.iter().any(|part| matches!(*part, "site-packages" | "dist-packages"))
        || parts.windows(2).any(is_standard)
        || parts.windows(3).any(is_conda_env)
        || name.starts_with("<frozen ")
        || name.starts_with("__autograph_generated_file")
        || random.is_some_and(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_not_the_users() {
        let user = UserCode::new(&[]).unwrap();
        for path in
            ["/home/a/train.py", "/srv/lib/model.py", r"C:\work\lib\model.py", "/w/<stdin>", "/tmp/ipykernel_7/1.py"]
        {
            assert!(user.contains(path), "{path}");
        }
        for path in [
            "/usr/lib/python3.11/threading.py",
            "/usr/lib/python3/dist-packages/six.py",
            r"C:\Python311\Lib\threading.py",
            r"C:\Users\a\miniconda3\envs\tf\lib\runpy.py",
            r"C:\venv\Lib\site-packages\keras\layer.py",
            "/w/<frozen runpy>",
            "/tmp/__autograph_generated_fileab.py",
            "/tmp/tmp_4x9kq2z.py",
        ] {
            assert!(!user.contains(path), "{path}");
        }
    }

    #[test]
    fn a_pattern_adds_a_package() {
        for pattern in ["*/mylib/*", "mylib", "mylib/", "**/mylib/**", "/env/site-packages/mylib", "layers.py"] {
            let user = UserCode::new(&[pattern.into()]).unwrap();
            assert!(user.contains("/env/site-packages/mylib/layers.py"), "{pattern}");
            assert!(!user.contains("/env/site-packages/keras/ops.py"), "{pattern}");
        }
    }
}
