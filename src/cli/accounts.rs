//! Looks up users' homes for a static link. glibc's own calls would load the system's modules, for
//! LDAP or systemd say, and crash in them. These take their place for the standard library and gix.

use std::{
    ffi::{CStr, CString, OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
    ptr::null_mut,
};

/// An entry with only its home filled in, or null. It is never freed, and rarely asked for.
fn entry(user: &OsStr) -> *mut libc::passwd {
    let output = Command::new("/usr/bin/getent").args(["--", "passwd"]).arg(user).stderr(Stdio::null()).output();
    let home = output.ok().and_then(|output| CString::new(output.stdout.split(|&byte| byte == b':').nth(5)?).ok());
    // SAFETY: the structure is numbers and pointers, for which zero is valid.
    let with = |home: CString| libc::passwd { pw_dir: home.into_raw(), ..unsafe { std::mem::zeroed() } };
    home.map_or(null_mut(), |home| Box::into_raw(Box::new(with(home))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getpwnam(name: *const c_char) -> *mut libc::passwd {
    // SAFETY: the caller passes a C string.
    entry(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getpwuid_r(
    uid: libc::uid_t,
    out: *mut libc::passwd,
    _buffer: *mut c_char,
    _len: usize,
    result: *mut *mut libc::passwd,
) -> c_int {
    let found = entry(uid.to_string().as_ref());
    // SAFETY: the caller passes room for an entry and for a pointer to it.
    unsafe {
        result.write(found.as_ref().map_or(null_mut(), |found| {
            out.write(*found);
            out
        }));
    }
    0
}
