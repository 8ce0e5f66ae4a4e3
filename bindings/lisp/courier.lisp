;;;; The library writes some files by itself, as when it rotates them, and cannot call Lisp.
;;;; While that may happen, a thread brings it the names and the call counts as they come.

(in-package #:runtime-prof)

(declaim (ftype (function () (values &optional)) deliver))
(defun deliver ()
  (report-calls)
  (name-frames))

(declaim (type (or null sb-thread:thread) *courier*))
(defglobal *courier* nil)

(declaim (type sb-thread:semaphore *courier-dismissal*))
(defvar *courier-dismissal* (sb-thread:make-semaphore :name "runtime-prof courier"))

(defconstant +delivery-period+ 1/50
  "Seconds.")

(declaim (ftype (function (sb-thread:semaphore) (values &optional)) keep-delivering))
(defun keep-delivering (dismissal)
  (call-c "prof_thread_pause" void)
  ;; An error in a thread of ours must not bring the host into the debugger.
  ;; It asks by no command, which would wait for a stop that is waiting for names. It makes one
  ;; more round after sampling ends, for the samples that were then being taken.
  (ignore-errors
   (loop for modes-before = 1 then modes
         for modes = (call-c "prof_sampling_modes" unsigned)
         do (deliver)
         until (= 0 modes modes-before)
         until (sb-thread:wait-on-semaphore dismissal :timeout +delivery-period+)))
  (values))

(declaim (ftype (function () (values &optional)) start-courier stop-courier))
(defun start-courier ()
  (unless (and *courier* (sb-thread:thread-alive-p *courier*))
    (setf *courier-dismissal* (sb-thread:make-semaphore :name "runtime-prof courier")
          *courier* (sb-thread:make-thread #'keep-delivering
                                           :name "runtime-prof"
                                           :arguments (list *courier-dismissal*))))
  (values))

(defun stop-courier ()
  (when *courier*
    (sb-thread:signal-semaphore *courier-dismissal*)
    (sb-thread:join-thread *courier* :default nil)
    (setf *courier* nil))
  (values))
