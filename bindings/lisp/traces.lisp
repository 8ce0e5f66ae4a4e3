;;;; A finished profile as Lisp data, and its counts in the disassembler.

(in-package #:runtime-prof)

(defstruct (samples (:constructor make-samples (address threads)) (:copier nil) (:predicate nil))
  "A snapshot that the library holds for as long as this object lives."
  (address (int-sap 0) :type system-area-pointer)
  (threads '() :type list :read-only t)
  (instruction-counts nil :type (or null hash-table)))

(defmethod print-object ((samples samples) stream)
  (print-unreadable-object (samples stream :type t :identity t)))

(declaim (type (or null samples) *samples*))
(defglobal *samples* nil
  "The samples of the last run that was stopped, or NIL.")

(declaim (type hash-table *snapshots*))
(defvar *snapshots* (make-hash-table :test 'eq :weakness :key :synchronized t))

(declaim (ftype (function (list) (values samples &optional)) take-snapshot))
(defun take-snapshot (threads)
  "THREADS is an alist from kernel ids to Lisp's threads."
  (with-alien ((opened system-area-pointer))
    (checked (call-c "prof_profile_open" int (system-area-pointer (int-sap 0))
                     ((* system-area-pointer) (addr opened))))
    (let* ((address opened)
           (samples (make-samples address threads)))
      (setf (gethash samples *snapshots*) t)
      (sb-ext:finalize samples
                       (lambda ()
                         (in-library (call-c "prof_profile_free" void
                                             (system-area-pointer address))))
                       :dont-save t)
      samples)))

(declaim (ftype (function () (values &optional)) forget-snapshots))
(defun forget-snapshots ()
  "The library's memory is not saved with a core."
  (loop for samples being the hash-keys of *snapshots*
        do (setf (samples-address samples) (int-sap 0)))
  (clrhash *snapshots*)
  (setf *samples* nil)
  (values))

(defmacro with-profile ((address samples) &body body)
  "Binds ADDRESS to the snapshot of SAMPLES, and keeps that from its finalizer."
  (let ((object (gensym "SAMPLES")))
    `(let* ((,object ,samples)
            (,address (samples-address ,object)))
       (when (zerop (sap-int ,address))
         (fail "runtime-prof: samples do not survive saving a core"))
       (sb-sys:with-pinned-objects (,object) ,@body))))

(defmacro field (result samples name &optional (stack 0) (index 0))
  "Reads a prof_field as :NUMBER or :TEXT."
  (let ((arguments `((system-area-pointer profile)
                     (int ,(ecase name
                             (:stacks 0) (:samples 13) (:depth 14) (:thread 16) (:function 30)
                             (:offset 34) (:address 35) (:kind 36)))
                     (size-t ,stack)
                     (size-t ,index))))
    `(with-profile (profile ,samples)
       ,(ecase result
          (:number `(call-c "prof_profile_number" (unsigned 64) ,@arguments))
          (:text `(read-string (call-c "prof_profile_text" system-area-pointer ,@arguments)))))))

(declaim (ftype (function (samples) (values unsigned-byte &optional)) sample-count))
(defun sample-count (samples)
  (with-profile (profile samples)
    (call-c "prof_profile_samples" (unsigned 64) (system-area-pointer profile) (unsigned-int 0))))

(declaim (ftype (function (samples sb-int:index sb-int:index)
                          (values (or null sb-ext:word) &optional))
                late-id))
(defun late-id (samples stack index)
  "The id that the shim gave the frame, or NIL if it is not compiled Lisp."
  (and (equal (field :text samples :kind stack index) "guest")
       (field :number samples :address stack index)))

(defstruct (sample-trace (:constructor make-sample-trace (samples stack)) (:copier nil))
  (samples nil :type samples :read-only t)
  (stack 0 :type sb-int:index :read-only t))

(deftype callable () '(or function symbol))

(declaim (ftype (function (callable &optional (or null samples)) (values &optional))
                map-traces map-all-pc-locs))
(defun map-traces (function &optional (samples *samples*))
  "Calls FUNCTION with the thread and the trace of each sample. A trace is for
MAP-TRACE-PC-LOCS. A thread that was not alive at the start or the end of the run,
or is not Lisp's, is given as its kernel id."
  (dotimes (stack (if samples (field :number samples :stacks) 0) (values))
    (let* ((id (field :number samples :thread stack))
           (thread (or (cdr (assoc id (samples-threads samples))) id))
           (trace (make-sample-trace samples stack)))
      (loop repeat (field :number samples :samples stack)
            do (funcall function thread trace)))))

(declaim (ftype (function (callable sample-trace) (values &optional)) map-trace-pc-locs))
(defun map-trace-pc-locs (function trace)
  "Calls FUNCTION on each frame of TRACE, outermost first: with an SB-DI:DEBUG-FUN and an
offset for a Lisp function that still exists, and otherwise with a name and an address or 0."
  (let ((samples (sample-trace-samples trace))
        (stack (sample-trace-stack trace)))
    (loop for index from (1- (field :number samples :depth stack)) downto 0
          for id = (late-id samples stack index)
          for offset = (field :number samples :offset stack index)
          for info = (and id (plusp (frame-serial id)) (frame-function id offset))
          do (if (typep info 'sb-di::compiled-debug-fun)
                 (funcall function info offset)
                 (funcall function (field :text samples :function stack index)
                          (if id 0 (field :number samples :address stack index))))))
  (values))

(defun map-all-pc-locs (function &optional (samples *samples*))
  "MAP-TRACE-PC-LOCS on every trace."
  (map-traces (lambda (thread trace)
                (declare (ignore thread))
                (map-trace-pc-locs function trace))
              samples))

(declaim (ftype (function (t sb-ext:word) (values sb-ext:word &optional)) sample-pc))
(defun sample-pc (info pc-or-offset)
  "The present address of a frame that MAP-TRACE-PC-LOCS gave."
  (if (typep info 'sb-di::compiled-debug-fun)
      (+ (sap-int (sb-kernel:code-instructions (sb-di::compiled-debug-fun-component info)))
         pc-or-offset)
      pc-or-offset))

(declaim (ftype (function (samples) (values hash-table &optional)) count-instructions))
(defun count-instructions (samples)
  "A table from (SERIAL . OFFSET) to the number of samples that hold it, recursion counted once."
  (let ((counts (make-hash-table :test 'equal)))
    (dotimes (stack (field :number samples :stacks) counts)
      (let ((places '()))
        (dotimes (index (field :number samples :depth stack))
          (let ((id (late-id samples stack index)))
            (when id
              (pushnew (cons (frame-serial id) (field :number samples :offset stack index)) places
                       :test #'equal))))
        (dolist (place places)
          (incf (gethash place counts 0) (field :number samples :samples stack)))))))

(declaim (ftype (function (t t t) (values &optional)) note-samples))
(defun note-samples (chunk stream state)
  "The disassembler calls this before each instruction."
  (declare (ignore chunk))
  (let ((samples *samples*)
        (code (sb-disassem:seg-code (sb-disassem:dstate-segment state))))
    (when (and stream samples code)
      (let* ((counts (or (samples-instruction-counts samples)
                         (setf (samples-instruction-counts samples) (count-instructions samples))))
             (offset (- (sb-disassem:dstate-cur-addr state)
                        (sap-int (sb-kernel:code-instructions code))))
             (count (gethash (cons (sb-kernel:%code-serialno code) offset) counts)))
        (when count
          (sb-disassem:note (format nil "~D/~D samples" count (sample-count samples)) state)))))
  (values))

(pushnew 'note-samples sb-disassem::*default-dstate-hooks*)
