/* starter WAY PROGRAM: starts `PROGRAM race` in that way, with an empty environment, and ignores what becomes of it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAY(name) if (strcmp(argv[1], name) == 0)

int main(int argc, char** argv) {
  char* program = argv[argc - 1];
  char* words[] = {program, "race", NULL};
  char* none[] = {NULL};
  char line[4096];
  pid_t child = 0;
  snprintf(line, sizeof line, "'%s' race", program);
  clearenv();
  WAY("posix_spawn") posix_spawn(&child, program, NULL, NULL, words, none);
  WAY("posix_spawnp") posix_spawnp(&child, program, NULL, NULL, words, NULL);
  WAY("system") system(line);
  WAY("popen") pclose(popen(line, "r"));
  WAY("vfork") {
    if (vfork() == 0) _exit(execve(program, words, none));
  }
  if (fork() == 0) {
    WAY("execl") execl(program, program, "race", NULL);
    WAY("execle") execle(program, program, "race", NULL, none);
    WAY("execlp") execlp(program, program, "race", NULL);
    WAY("execv") execv(program, words);
    WAY("execvp") execvp(program, words);
    WAY("execvpe") execvpe(program, words, none);
    WAY("fexecve") fexecve(open(program, O_RDONLY), words, none);
    WAY("execveat") execveat(open("/", O_PATH), program + 1, words, none, 0);
    WAY("daemon") {
      if (daemon(0, 0) == 0) execv(program, words);
    }
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
  return 0;
}
