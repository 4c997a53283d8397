//! The raw bytes of a filtered file stay out of the project's repository, whatever happens to the rule.

use crate::support::Project;

#[test]
fn plain_text_is_not_published_when_the_attributes_go() {
    for damage in ["rm .gitattributes; echo hush2 >new.c", ": >.gitattributes", "git rm -q .gitattributes"] {
        let project = Project::basic();
        project.sh("git config filter.c.clean 'tr a-z n-za-m'; echo '*.c filter=c' >.gitattributes; echo hush >s.c; git add -A; git commit -qm filter");
        project.snap();
        project.sh(&format!("{damage}; echo hush3 >>s.c"));
        project.snap();
        project.sh("rm ~/.local/share/snapfork/vaults/*/timelines/main/cache; echo hush4 >>s.c");
        project.snap();
        assert!(!project.objects_have(&project.path(".git"), "hush"), "after {damage}");
        assert_eq!(project.snapfork("show @:s.c").stdout, "hush\nhush3\nhush4\n");
    }
}
