/* Files, signals and child processes. It runs in a directory of its own. */
#include "check.h"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

FIBER(a_file_is_written_and_read_in_every_form) {
    onbeat_file file;
    char text[16] = "";
    size_t moved;
    EQ(onbeat_file_open("absent", O_RDONLY, 0, &file, PATIENCE), -ENOENT);
    SAYS("absent");
    OK(onbeat_file_open("data", O_RDWR | O_CREAT | O_EXCL, 0600, &file, PATIENCE));
    EQ(onbeat_file_open("data", O_RDWR | O_CREAT | O_EXCL, 0600, &file, PATIENCE), -EEXIST);
    EQ(onbeat_file_write(file, "abc", 3, ONBEAT_AT_POSITION, PATIENCE), 3);
    OK(onbeat_file_write_all(file, "def", 3, ONBEAT_AT_POSITION, NULL, PATIENCE));
    EQ(onbeat_file_write(file, "B", 1, 1, PATIENCE), 1);
    OK(onbeat_file_write_all(file, "ghij", 4, 6, &moved, PATIENCE));
    EQ(moved, 4);
    OK(onbeat_file_set_length(file, 8, PATIENCE));
    OK(onbeat_file_sync(file, PATIENCE));
    EQ(onbeat_file_length(file, PATIENCE), 8);

    EQ(onbeat_file_read_exact(file, text, 15, 0, &moved, PATIENCE), ONBEAT_EEOF);
    CHECK(moved == 8 && !strcmp(text, "aBcdefgh"));
    EQ(onbeat_file_read(file, text, 15, ONBEAT_AT_POSITION, PATIENCE), 2);
    EQ(onbeat_file_seek(file, -5, SEEK_END, PATIENCE), 3);
    OK(onbeat_file_read_exact(file, text + 2, 2, ONBEAT_AT_POSITION, NULL, PATIENCE));
    EQ(onbeat_file_read(file, text + 4, 1, 0, PATIENCE), 1);
    OK(strcmp(text, "ghdeafgh"));
    EQ(onbeat_file_read(file, text, 1, -2, PATIENCE), -EINVAL);
    OK(onbeat_file_close(file, PATIENCE));
    EQ(onbeat_file_destroy(file), ONBEAT_ESTALE);

    OK(onbeat_file_open("data", O_WRONLY | O_APPEND, 0, &file, PATIENCE));
    OK(onbeat_file_write_all(file, "!", 1, ONBEAT_AT_POSITION, NULL, PATIENCE));
    EQ(onbeat_file_length(file, PATIENCE), 9);
    EQ(onbeat_file_write(file, "!", 1, 0, PATIENCE), -EINVAL);
    return onbeat_file_destroy(file) | unlink("data");
}

enum { LENGTH = 300000, SKIPPED = 7 };

FIBER(receive_file) {
    unsigned char *bytes = malloc(LENGTH);
    OK(onbeat_recv_exact(*(onbeat_socket *)data, bytes, LENGTH - SKIPPED, NULL, PATIENCE));
    for (int i = SKIPPED; i < LENGTH; i++) EQ(bytes[i - SKIPPED], i % 251);
    free(bytes);
    return 0;
}

FIBER(a_file_is_sent_to_a_socket) {
    FILE *written = fopen("sent", "w");
    onbeat_socket sender, receiver;
    onbeat_file file;
    uint64_t sent;
    int ends[2];
    for (int i = 0; i < LENGTH; i++) fputc(i % 251, written);
    OK(fclose(written) | socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(onbeat_socket_adopt(ends[0], &sender) | onbeat_socket_adopt(ends[1], &receiver));
    OK(onbeat_file_adopt(open("sent", O_RDONLY), &file, PATIENCE));
    onbeat_task task = fiber(receive_file, &receiver);
    OK(onbeat_send_file(sender, file, SKIPPED, UINT64_MAX, &sent, PATIENCE));
    EQ(sent, LENGTH - SKIPPED);
    OK(join(task));
    EQ(onbeat_send_file(sender, file, LENGTH - 1, 2, &sent, PATIENCE), ONBEAT_EEOF);
    EQ(sent, 1);
    OK(onbeat_socket_close(sender) | onbeat_socket_close(receiver));
    return onbeat_file_close(file, PATIENCE) | unlink("sent");
}

FIBER(read_at_position) {
    return (int)onbeat_file_read(*(onbeat_file *)data, &(char){0}, 1, ONBEAT_AT_POSITION, PATIENCE);
}

FIBER(a_fifo_is_opened_at_once_and_has_one_reader_at_a_time) {
    onbeat_file file;
    OK(mkfifo("fifo", 0600));
    EQ(onbeat_fd_open("fifo", O_WRONLY, 0), -ENXIO);
    int reader = onbeat_fd_open("fifo", O_RDONLY, 0), writer = onbeat_fd_open("fifo", O_WRONLY, 0);
    OK(onbeat_file_adopt(reader, &file, PATIENCE));
    onbeat_task task = fiber(read_at_position, &file);
    OK(onbeat_yield());
    EQ(read_at_position(&file), -EBUSY);
    EQ(onbeat_file_close(file, PATIENCE), -EBUSY);
    OK(onbeat_file_destroy(file));
    EQ(join(task), ONBEAT_ESTALE);
    return close(writer) | unlink("fifo");
}

STEP(hear) {
    int number = onbeat_signals_try_wait(*(onbeat_signals *)data, NULL);
    return number == -EAGAIN ? onbeat_step_wait_signals(task, *(onbeat_signals *)data) : -number;
}

FIBER(signals_reach_fibers_and_steps) {
    onbeat_signals signals;
    struct sigaction action;
    size_t times;
    EQ(onbeat_signals_create(&(int){SIGKILL}, 1, &signals), -EINVAL);
    OK(onbeat_signals_create((int[]){SIGUSR1, SIGUSR2}, 2, &signals));
    EQ(onbeat_signals_wait(signals, NULL, BRIEFLY), -ETIMEDOUT);
    OK(raise(SIGUSR1) | raise(SIGUSR1));
    EQ(onbeat_signals_wait(signals, &times, PATIENCE), SIGUSR1);
    EQ(times, 2);
    onbeat_task task = step(hear, &signals);
    OK(onbeat_yield() | raise(SIGUSR2));
    EQ(join(task), -SIGUSR2);
    OK(onbeat_signals_destroy(signals) | sigaction(SIGUSR1, NULL, &action));
    CHECK(action.sa_handler == SIG_DFL);
    return 0;
}

static onbeat_child start(char *script) {
    onbeat_child child;
    pid_t pid;
    OK(posix_spawnp(&pid, "sh", NULL, NULL, (char *[]){"sh", "-c", script, NULL}, environ));
    OK(onbeat_child_adopt(pid, &child));
    return child;
}

STEP(reap) {
    int status, result = onbeat_child_try_wait(*(onbeat_child *)data, &status);
    if (result == -EAGAIN) return onbeat_step_wait_child(task, *(onbeat_child *)data);
    return result ? result : -WTERMSIG(status);
}

FIBER(a_childs_end_reaches_fibers_and_steps) {
    onbeat_child child = start("exit 3");
    int status;
    OK(onbeat_child_wait(child, &status, PATIENCE));
    EQ(WEXITSTATUS(status), 3);
    OK(onbeat_child_destroy(child));
    EQ(onbeat_child_adopt(getpid(), &child), -ECHILD);

    child = start("exec sleep 60");
    onbeat_task task = step(reap, &child);
    EQ(onbeat_child_wait(child, &status, BRIEFLY), -ETIMEDOUT);
    OK(onbeat_child_signal(child, SIGKILL));
    EQ(join(task), -SIGKILL);
    return onbeat_child_destroy(child);
}

int main(void) {
    RUN_FIBER(a_file_is_written_and_read_in_every_form);
    RUN_FIBER(a_file_is_sent_to_a_socket);
    RUN_FIBER(a_fifo_is_opened_at_once_and_has_one_reader_at_a_time);
    RUN_FIBER(signals_reach_fibers_and_steps);
    RUN_FIBER(a_childs_end_reaches_fibers_and_steps);
}
