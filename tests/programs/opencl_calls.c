// Makes the sequence of OpenCL calls that argv[1] selects, without printing anything.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;
static cl_event gate;
static const size_t items = 16;

static void set_up(void) {
  const char* source = "kernel void count(global int* out, int step) { out[get_global_id(0)] += step; }";
  cl_platform_id platform = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, "", NULL, NULL);
  kernel = clCreateKernel(program, "count", NULL);
  clReleaseProgram(program);
  buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 1 << 20, NULL, NULL);
  const int step = 1;
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  clSetKernelArg(kernel, 1, sizeof step, &step);
}

static void launch(cl_event* after) {
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, after != NULL, after, NULL);
}

static void hang(void) {
  gate = clCreateUserEvent(context, NULL);
  launch(&gate);
  clFinish(queue);
}

/// Only after the build, which on a loaded machine can outlast any short limit.
static void announce_a_limit(void) {
  FILE* heartbeat = fopen(getenv("HANGTRAP_HEARTBEAT"), "w");
  fputs("hanging within=3s\n", heartbeat);
  fclose(heartbeat);
}

static void poll_for_ever(void) {
  cl_event events[2] = {clCreateUserEvent(context, NULL), clCreateUserEvent(context, NULL)};
  clSetUserEventStatus(events[0], CL_COMPLETE);
  for (int turn = 0;; ++turn) {
    // Enough distinct queries to cause hash collisions.
    cl_int states[23];
    clGetEventInfo(events[turn % 2], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *states, &states[turn % 23],
                   NULL);
    clFlush(queue);
    usleep(200);
  }
}

static void poll_one_event(void) {
  gate = clCreateUserEvent(context, NULL);
  for (cl_int state = CL_QUEUED; state != CL_COMPLETE; usleep(1000))
    clFlush(queue), clGetEventInfo(gate, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
}

/// Makes far more calls than the trace buffer holds, and creates an OpenCL buffer midway.
static void flood(void) {
  for (int round = 0; round < 30000; ++round) {
    cl_mem brief = clCreateBuffer(context, CL_MEM_READ_ONLY, 64, NULL, NULL);
    // Retains and releases as copies of C++ handle wrappers do, not always in LIFO order.
    clRetainMemObject(brief), clRetainMemObject(buffer);
    if (round % 2 == 0) clReleaseMemObject(buffer);
    clReleaseMemObject(brief), clReleaseMemObject(brief);
    if (round % 2 != 0) clReleaseMemObject(buffer);
    if (round == 15000) {
      buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 3 << 20, NULL, NULL);
      clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
      clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, NULL);
    }
    // Lets the trace buffer reader run, even on a loaded machine.
    if (round % 100 == 0) launch(NULL), clFinish(queue), usleep(30000);
  }
}

static void* monitor(void* unused) {
  cl_uint units = 0;
  // Bursts of 100 queries, 20 ms apart.
  for (int turn = 0; clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL) == 0;
       turn = (turn + 1) % 100) {
    if (turn == 0) clGetPlatformIDs(0, NULL, &units), usleep(20000);
  }
  return unused;
}

static void hang_beside_a_monitor(void) {
  pthread_t other;
  pthread_create(&other, NULL, monitor, NULL);
  hang();
}

static void* launch_more_than_is_kept(void* opened_gate) {
  if (opened_gate != NULL) clSetUserEventStatus(gate, CL_COMPLETE);
  for (int round = 0; round < 10000; ++round) {
    launch(opened_gate);
    if (round % 100 == 99) clFinish(queue);
  }
  return NULL;
}

/// Another queue waits for the user event meanwhile. Only the thread that sets the event has its early calls
/// evicted.
static void flood_beside_a_gate(int is_opened) {
  cl_command_queue gated = clCreateCommandQueue(context, device, 0, NULL);
  gate = clCreateUserEvent(context, NULL);
  clEnqueueMarkerWithWaitList(gated, 1, &gate, NULL);
  pthread_t other;
  if (is_opened) {
    pthread_create(&other, NULL, launch_more_than_is_kept, &gate), pthread_join(other, NULL);
  } else {
    launch_more_than_is_kept(NULL);
  }
  clFinish(gated);
}

/// A runtime reuses the handle of a released object.
static void use_gates_in_turn(void) {
  for (int round = 0; round < 3; ++round) {
    pthread_t other;
    gate = clCreateUserEvent(context, NULL);
    pthread_create(&other, NULL, launch_more_than_is_kept, &gate), pthread_join(other, NULL);
    clWaitForEvents(1, &gate);
    clReleaseEvent(gate);
  }
}

static void poll_and_then_deadlock(void) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  gate = clCreateUserEvent(context, NULL);
  cl_int state = CL_QUEUED;
  for (int turn = 0; turn < 3; ++turn)
    clGetEventInfo(gate, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
  pthread_mutex_lock(&mutex), pthread_mutex_lock(&mutex);
}

static void do_nothing(void* unused) {
  (void)unused;
}

static void wait_for_a_native_kernel(void) {
  cl_event done = NULL;
  clEnqueueNativeKernel(queue, do_nothing, NULL, 0, 0, NULL, NULL, 0, NULL, &done);
  launch(&done);
  clFinish(queue);
}

static void spin_in_a_kernel(void) {
  const char* source = "kernel void spin(volatile global int* out) { for (;;) ++*out; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, "", NULL, NULL);
  kernel = clCreateKernel(program, "spin", NULL);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  const size_t one = 1;
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
  clFinish(queue);
}

static void use_images_and_maps(void) {
  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  const cl_image_desc image = {
      .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 512, .image_height = 256, .image_depth = 7};
  clCreateImage(context, CL_MEM_READ_ONLY, &format, &image, NULL, NULL);
  void* regions[2];
  for (int at = 0; at < 2; ++at)
    regions[at] = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 64, 0, NULL, NULL, NULL);
  for (int at = 0; at < 2; ++at) clEnqueueUnmapMemObject(queue, buffer, regions[at], 0, NULL, NULL);
  clFinish(queue);
}

static void* open_gate(void* unused) {
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof items, &items, 0, NULL, NULL);
  clSetUserEventStatus(gate, CL_COMPLETE);
  return unused;
}

static void hand_over(void) {
  for (int round = 0; round < 50; ++round) {
    pthread_t other;
    gate = clCreateUserEvent(context, NULL);
    launch(&gate);
    pthread_create(&other, NULL, open_gate, NULL);
    clWaitForEvents(1, &gate);
    pthread_join(other, NULL);
    clFinish(queue);
    clReleaseEvent(gate);
  }
}

static void set_step(int step) {
  clSetKernelArg(kernel, 1, sizeof step, &step);
}

static void rush(int calls) {
  for (int step = 0; step < calls; ++step) set_step(step);
}

/// Arguments of every size, most of which are refused, and launches with and without an event.
static void torrent(void) {
  for (cl_uint round = 0; round < 400; ++round) {
    cl_event done = NULL;
    const size_t sizes[3] = {2, 3, round + 1};
    clSetKernelArg(kernel, 1, round % 20 + 1, "abcdefghijklmnopqrst");
    set_step((int)round);
    clEnqueueNDRangeKernel(queue, kernel, round % 3 + 1, NULL, sizes, NULL, 0, NULL,
                           round % 2 ? &done : NULL);
    if (done != NULL) clReleaseEvent(done);
  }
}

static sem_t batons[3];

static void* cut_in(void* baton) {
  sem_t* own = baton;
  for (int leg = 0; leg < 10; ++leg)
    sem_wait(own), set_step(own == &batons[1] ? -1 : -2), sem_post(own == &batons[1] ? &batons[2] : batons);
  return NULL;
}

static void relay(void) {
  pthread_t others[2];
  for (int index = 0; index < 3; ++index) sem_init(&batons[index], 0, 0);
  for (int index = 0; index < 2; ++index) pthread_create(&others[index], NULL, cut_in, &batons[index + 1]);
  for (int leg = 0; leg < 10; ++leg) {
    rush(100);
    sem_post(&batons[1]), sem_wait(batons);
    set_step(-3);
  }
  for (int index = 0; index < 2; ++index) pthread_join(others[index], NULL);
}

static void* flush_repeatedly(void* barrier) {
  for (int iteration = 0; iteration < 10000; ++iteration) clFlush(queue);
  // The buffer of a thread that has exited would be reused by the next thread.
  pthread_barrier_wait(barrier);
  return NULL;
}

/// One launch, then three threads whose buffers together hold more calls than a recording keeps.
static void launch_before_busy_threads(void) {
  pthread_t threads[3];
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 3);
  launch(NULL);
  for (int index = 0; index < 3; ++index) pthread_create(&threads[index], NULL, flush_repeatedly, &barrier);
  for (int index = 0; index < 3; ++index) pthread_join(threads[index], NULL);
}

static void linger(cl_mem memory, void* calls) {
  (void)memory;
  calls != NULL ? rush(1400) : (void)usleep(100000);
}

/// Six releases with a destructor callback: the first three make 1400 nested calls, the others take 100 ms.
static void release_slowly(void) {
  for (int round = 0; round < 6; ++round) {
    cl_mem brief = clCreateBuffer(context, CL_MEM_READ_ONLY, 64, NULL, NULL);
    clSetMemObjectDestructorCallback(brief, linger, round < 3 ? &round : NULL);
    rush(100);
    clReleaseMemObject(brief);
  }
}

static void ignore(cl_mem memory, void* data) {
  (void)memory, (void)data;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  set_up();
  if (strcmp(mode, "busy") == 0) {
    for (const time_t end = time(NULL) + 7; time(NULL) < end; usleep(50000)) launch(NULL), clFinish(queue);
  }
  if (strcmp(mode, "hang") == 0) hang();
  if (strcmp(mode, "announced-hang") == 0) announce_a_limit(), hang();
  if (strcmp(mode, "poll") == 0) poll_for_ever();
  if (strcmp(mode, "poll-one") == 0) poll_one_event();
  if (strcmp(mode, "flood") == 0) flood(), hang();
  if (strcmp(mode, "monitored") == 0) hang_beside_a_monitor();
  if (strcmp(mode, "closed-gate") == 0) flood_beside_a_gate(0);
  if (strcmp(mode, "opened-gate") == 0) flood_beside_a_gate(1);
  if (strcmp(mode, "native") == 0) wait_for_a_native_kernel();
  if (strcmp(mode, "gates") == 0) use_gates_in_turn();
  if (strcmp(mode, "poll-briefly") == 0) poll_and_then_deadlock();
  if (strcmp(mode, "spin") == 0) spin_in_a_kernel();
  if (strcmp(mode, "images") == 0) return use_images_and_maps(), 1;
  if (strcmp(mode, "hand-over") == 0) hand_over();
  if (strcmp(mode, "relay") == 0) return relay(), 1;
  if (strcmp(mode, "pause") == 0) return rush(5000), sleep(3), rush(5), 1;
  if (strcmp(mode, "busy-threads") == 0) return launch_before_busy_threads(), 1;
  if (strcmp(mode, "torrent") == 0) return torrent(), 1;
  if (strcmp(mode, "slow-release") == 0) return release_slowly(), 1;
  if (strcmp(mode, "kill") == 0) launch(NULL), raise(SIGKILL);
  if (strcmp(mode, "crash") == 0) rush(100), clGetDeviceInfo(device, CL_DEVICE_TYPE, 8, (void*)8, NULL);
  if (strcmp(mode, "fork") == 0 && (fork() == 0 ? (hang(), 0) : wait(NULL)) < 0) return 2;
  if (strcmp(mode, "layers") == 0) return execlp("printenv", "printenv", "OPENCL_LAYERS", NULL);
  if (strcmp(mode, "fail") != 0) return 0;
  clSetMemObjectDestructorCallback(buffer, ignore, NULL);
  cl_program program = NULL;
  clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
  clCreateKernel(program, "missing", NULL);
  return clEnqueueCopyBuffer(queue, buffer, buffer, 0, 8, 64, 0, NULL, NULL) != CL_SUCCESS;
}
