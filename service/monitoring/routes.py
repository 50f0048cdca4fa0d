"""Routes for outcomes, monitoring and challenges."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1", tags=["monitoring"])
